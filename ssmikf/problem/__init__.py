"""One problem: a design, a prior, a disturbance and a family."""
