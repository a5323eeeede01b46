"""Every constant of the selection. A cost is minus a log prior probability, in units of log-likelihood."""

# The prior over structures
PARAMETER = 1.5  # each hyperparameter of a response
KERNEL = {"ssmis2": -1.5, "exp": 1.0}  # SSMiS2 does best where the data are too few to choose, as in the paper
FREQUENCY = 3.0  # more for a resonance, which had many places to be
DELAY = 2.0  # a delay d above 1 costs this plus log d
INTEGRATOR, OPEN = 6.0, 2.0  # to be chosen, and in the bands, since they must stay open unless the data exclude one
LEVEL = 2.5  # in sd, how far from zero its response must level off
EFFECT = 3.0  # a slope; a level shift or a cycle costs this plus the log of the rows that it could have been at
WALK = 1.5  # a drift, beside stationary noise with as many parameters
OUTLIER = 18.0  # an outlier has the density of a row six sd out
TRANSIENT = 1.0  # times the square of the powers of ten by which a transient departs from its usual size
REST = 2.0  # rest at zero; rest at the first value is free if the input moves slowly, and else costs twice this
SLOW, USUAL_TIME = 1.0, 1 / 16  # each factor of e by which a time constant passes this share of the record
PREDICTOR = 1.0  # the predictor form, less half the square of how many sd its pole lies outside the unit circle
LEAST_GROWTH = 1.0  # the factors of e by which that pole must grow within the record, or it is an integrator
UNSTABLE = 4.0  # the most sd that count
TEMPER = 0.3  # rivals are weighed by this power of their evidence, since none is exactly right
FAINT_TEMPER = 0.7  # faint terms and integrators by this one
WIDER, CHOICE = 0.2, 8  # what a search adds to variances, in proportion: this, and this many rows for each parameter

# What the data often cannot exclude, as prior odds beside the best candidate
TAIL, TAIL_GAIN = 0.1, 3.0  # a tail four times as slow as the response, and its gain's sd over the response's size
HIDDEN = 5.0  # slow noise multiplies the odds of the nearest tails by its persistence, up to this
TAIL_FALL = 0.5  # what each further factor of four multiplies those odds and that sd by
RIPPLE, RIPPLE_TIME = 0.8, 6  # a ripple as large as the response, and how many times its mean lag that lasts
ONSET = 0.3  # a quick mode
ALTERNATION = 0.5  # taps that alternate about the response, which a slow input hides
DRIFT, DRIFT_VARIANCE = 0.1, 2.0  # a drift, and its variance over the record over the noise's
SIMPLE = 0.06  # what multiplies those odds beside a response of one tap, exponential or mode
SEEN = 8.0  # the least prior energy of a response that was seen, in noise variances
UNNOTICED = 2.0  # each of them shrinks until it costs no more llf than this
SHRUNK = 0.1  # and its odds fall by this power of its variance
LEAST_WEIGHT = 0.004  # a candidate with less stays out of the bands
MOST_MEMBERS = 14  # for each input

# Knots
SPACINGS = (0.25, 0.1, 0.04, 0.015)  # the gap between knots, over their lag
MOST_KNOTS = 200
MOST_BRANCHES = 5
RECORDS = 10  # the longest window, in record lengths
BEYOND = 100_000  # and the most lags by which it passes the record
PRECISION = 1e-9  # the least noise variance, over the output's, that knots and double precision can honour

# The search
CLEAR = 3.5  # a score statistic this many sd from zero is worth a candidate
PROMINENT = 3.0  # so is a spectral peak this many times the power nearby
FEEDBACK = 1e-3  # and an unstable pole of least squares, if an input follows the output's past with this p-value
GROWTH = 9.0  # or the output's range grows so many times in the second half of the record,
DIRECT = 0.5  # unless a direct term adds this much to the llf of a row
GAIN = 0.3  # a candidate must gain this to replace the best
STALE = 4.0  # a proposer runs again once the best has gained this much
LEAP = 25.0  # and after this much, before any that comes later
HOPELESS = 8.0  # a climb is given up if it cannot come this close to the best
TOLERANCE, MOST_STEPS = 0.1, 25  # of one climb
MOST_REPEATS = 8  # of one proposer in a row
WORK = 1.0  # seconds for up to three inputs, counted in operations, after which each proposer gets one more turn
FEWEST_FITS = 10  # or after so many fits as dear as its first, if that is later; no one fit may take a third of it
PREVIEW = 4000  # the rows of a far longer record that are searched first
MOST_JOINT = 1.2e7  # operations of one step; past that, each input is tried on what the others leave
MOST_ORDER = 12  # of AR noise
BURST = 0.85  # it stays at one if a twentieth of the rows hold this share of the squared innovations
MOST_DISTINCT = 50  # lags that the innovations follow; with more, every lag is tried before any further term
FEWEST_SWINGS = 3  # of a response within its time constant, for it to need every lag
MOST_FALL = 1e6  # the most by which hundreds of single lags may lower the output's variance
MOST_EXACT = 500  # single lags; more go to the iterative engine, which takes no knots
UNSEEN_LAGS = 20  # the window of a constant input, whose answer is only its prior
