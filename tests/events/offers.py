"""A shop whose offer runs for three weeks, with exact values.

Those who hunt for bargains spend 2 more in each of its weeks, and the others spend as they did. It
costs 3. So it adds 3 for a hunter and -3 for anyone else, though its first week never pays.
"""

import numpy as np
import pandas as pd

WEEKS, COST, GAIN, SHARE_SENT, DISCOUNT = 12, 3.0, 2.0, 0.3, 0.9


def offer_log(customers, seed=0):
    """The events, the customers, and the same as a table that marks each week of an offer."""
    rng, ids = np.random.default_rng(seed), np.arange(customers)
    hunts, left, events, weeks = ids % 2, np.zeros(customers, int), [], []
    for week in range(1, WEEKS + 1):
        sent = (left == 0) & (rng.random(customers) < SHARE_SENT)
        left[sent] = 3
        buys = rng.random(customers) < 0.2 + GAIN / 10 * hunts * (left > 0)
        sends = {"id": ids[sent], "day": 7 * week + rng.random(sent.sum()) / 2, "event": "offer"}
        sales = {"id": ids[buys], "day": 7 * week + 3, "event": "purchase", "amount": 10}
        events += map(pd.DataFrame, (sends, sales))
        row = {"id": ids, "day": 7 * week, "hunts": hunts, "spend": 10 * buys}
        weeks.append(pd.DataFrame(row | {"sent": np.where(left > 0, "offer", "none")}))
        left = (left - 1).clip(min=0)
    return pd.concat(events), pd.DataFrame({"id": ids, "hunts": hunts}), pd.concat(weeks)


def offer_config(duration="21d", table=False, **keys):
    data = {"customer": "id", "time": "day", "time_unit": "1d", "randomised": True}
    if table:
        data |= {"action": "sent", "reward": "spend", "last_rows": "cut_off"}
    else:
        data |= {"event": "event", "sends": "offer", "rewards": {"purchase": "amount"}}
        data["schedule"] = {"every": "7d", "from": 7, "until": 7 * WEEKS + 7}
    actions = {"none": {}, "offer": {"cost": COST, "duration": duration}}
    config = {"data": data, "features": {"numbers": "hunts"}, "actions": actions}
    return config | {"default_action": "none", "discount": DISCOUNT} | keys


def exact_value(to_others, to_hunters):
    """Over the log's weeks, less what is spent anyway, if free customers get it at these rates."""
    value = 0.0
    for hunts, rate in enumerate((to_others, to_hunters)):
        began = [0.0, 0.0]
        for week in range(WEEKS):
            began.append(rate * (1 - sum(began[-2:])))
            value += DISCOUNT**week * (GAIN * hunts * sum(began[-3:]) - COST * began[-1]) / 2
    return value
