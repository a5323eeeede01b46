# dlnm's cross-basis and mgcv's tensor smooth of temperature and lag. chicago.py writes the table and reads the answers.
suppressMessages({library(dlnm); library(mgcv)})
folder <- commandArgs(TRUE)[1]
data <- read.csv(file.path(folder, "table.csv"))
controls <- as.matrix(data[grep("^x", names(data))])

# dlnm does not tune its knots, so the usual percentiles stand beside sets that reach further into the tails.
percentiles <- list(c(10, 75, 90), c(10, 75, 90, 97.5), c(10, 50, 75, 90, 99), c(1, 10, 25, 50, 75, 90, 99))
curves <- lapply(percentiles, function(each) {
  cross <- crossbasis(data$temp, lag = 21, argvar = list(fun = "ns", knots = quantile(data$temp, each / 100)),
                      arglag = list(knots = logknots(21, 3)))
  fit <- glm(data$death ~ cross + controls, poisson)
  risks <- crosspred(cross, fit, at = seq(-20, 30, 5), cen = 21)
  data.frame(knots = paste(each, collapse = " "), aic = AIC(fit), value = risks$predvar,
             estimate = risks$allRRfit, lower = risks$allRRlow, upper = risks$allRRhigh)
})
write.csv(do.call(rbind, curves), file.path(folder, "dlnm.csv"), row.names = FALSE)

rows <- 22:nrow(data)
table <- list(death = data$death[rows], value = embed(data$temp, 22), controls = controls[rows, ],
              lag = matrix(0:21, length(rows), 22, byrow = TRUE))
means <- seconds <- rep(NA, nrow(data))
for (fold in unique(data$fold)) {
  held <- data$fold[rows] == fold
  part <- function(kept) lapply(table, function(each) if (is.matrix(each)) each[kept, ] else each[kept])
  taken <- system.time(fit <- gam(death ~ te(value, lag, k = c(10, 6)) + controls, poisson, part(!held), method = "REML"))
  means[rows[held]] <- predict(fit, part(held), type = "response")
  seconds[rows[held]] <- taken[["user.self"]]
}
write.csv(data.frame(means, seconds), file.path(folder, "mgcv.csv"), row.names = FALSE)
