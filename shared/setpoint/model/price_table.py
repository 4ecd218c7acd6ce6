"""Google's list prices for an hour, in US dollars.

The figures are those for us-central1 in `libcloud/data/pricing.json` of Apache Libcloud 3.9.1 (Apache-2.0). Its
preemptible prices serve for Spot. This is code and no data file, since the functions' archive holds only code.
"""

SOURCE = "Google's list prices for us-central1, which stand in for every region, from Apache Libcloud 3.9.1"
DATE = "2025-03-02"
CURRENCY = "USD"

# A vCPU and a GB of memory.
SERIES = {
    "c2": (0.033982, 0.004555),
    "e2": (0.02181159, 0.00292353),
    "n1": (0.031611, 0.004237),
    "n2": (0.031611, 0.004237),
    "n2d": (0.027502, 0.003686),
}
SPOT_SERIES = {
    "c2": (0.008223, 0.001102),
    "e2": (0.00459195, 0.00061548),
    "n1": (0.006655, 0.000892),
    "n2": (0.007649, 0.001025),
    "n2d": (0.006655, 0.000892),
}

# Sustained use discounts, from https://cloud.google.com/compute/docs/sustained-use-discounts: what Google takes off
# the price of an hour in the first, second, third and fourth quarter of a month's use. Spot machines get none.
_UP_TO_20_PERCENT = (0.0, 0.1322, 0.267, 0.4)
_UP_TO_30_PERCENT = (0.0, 0.2, 0.4, 0.6)
SUSTAINED_USE = {
    **dict.fromkeys(("c2", "n2", "n2d"), _UP_TO_20_PERCENT),
    **dict.fromkeys(("n1", "f1-micro", "g1-small"), _UP_TO_30_PERCENT),
}

MACHINE_TYPES = {"f1-micro": 0.0076, "g1-small": 0.0257}
SPOT_MACHINE_TYPES = {"f1-micro": 0.0035, "g1-small": 0.007}
