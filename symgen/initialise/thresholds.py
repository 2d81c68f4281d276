"""The thresholds of the way to the optimum, each with its reason."""

# How closely to descend, in nats
TOL_ON_A_HEAD = 0.05  # a longer part will move the optimum by several nats anyway
TOL_IN_A_SEARCH = 0.02  # enough to rank optima
SAME_OPTIMUM = 0.3  # two such descents into one optimum can end this far apart
UNCONVERGED = 2  # the handicap of a descent that was cut short, which may be on its way to a bound
STEPS = 30  # of a descent, before it must show that it may win

# When a start is trusted
NEAR_START = 3  # a fit that ends within this factor of a full start confirms it, and needs no search
CLEARLY_BETTER = 10  # nats that overrule an evident hold, or the convention against aliases
NEEDED_BY_A_POLE = 25  # nats: the best of a record's noise peaks explains about 10, so less may be noise
POLE_MARGIN = 3  # nats: about the error of that figure
CHEAP_STATES = 4  # up to which a search is so quick that any weak pole gets a full one
VALUES_PER_UNKNOWN = 40  # fewer leave several optima likely, whatever the errors say
COLOURED = 3.8  # z of the residuals' whiteness tests, which white noise passes 997 times in 1000
FOLLOWS_INPUT = 6  # z of their correlation with the input, the largest of a thousand lags
CHECKED_SAMPLES = 1 << 14  # enough for those tests, and cheap beside a descent
ECHO_SAMPLES = 4096  # likewise, for the correlation with the input

# What a search may cost
FIRST_LOOK = 4096  # samples behind the first black box of a small family without a delay
BUDGET = 2e9  # about the nanoseconds after which no further start is tried
TRIAL_EFFORT, TRIAL_STEPS = 0.2, 25  # for each of the many fits that compare structures

# Long records
STAGE_RATIO = 12  # between one part and the next: each optimum is then within two or three steps of the next
RETRIED_VALUES = 2e6  # up to which a weak optimum is searched for again on each longer part
