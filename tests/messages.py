"""A message with parts, and one-step logs of it whose values are known."""

import numpy as np
import pandas as pd

PARTS = {
    "channel": {"email": {"cost": 0.1}, "sms": {"cost": 0.5}, "push": {}},
    "offer": ["0", "0.1", "0.2", "0.3"],
    "subject": list("abcde"),
}
KEYS = {"numbers": ["young"], "discount": 0, "learner": "table"}


def message(parts=PARTS, **keys):
    return {"none": {}, "message": {"parts": parts, **keys}}


def profit(rows, synergy=0.0):
    """Texts suit the young, the second offer is best, and so is subject c."""
    texted, sent = rows.channel == "sms", rows.action == "message"
    earned = texted * np.where(rows.young, 2, -1) + (rows.offer == "0.1") + (rows.subject == "c")
    earned += synergy * (rows.offer == "0.1") * (rows.subject == "c")
    return np.where(sent, earned - 0.5 * texted - 0.1 * (rows.channel == "email"), 0)


def messages(rows, seed, choose=None, explores=1.0, synergy=0.0):
    """With chance `explores` all is drawn evenly, and otherwise `choose` says what is sent."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"customer": seed * 10**6 + np.arange(rows), "time": 0, "ended": True})
    log["young"] = rng.integers(2, size=rows)
    log["action"] = rng.choice(["none", "message"], rows)
    for part, values in PARTS.items():
        log[part] = rng.choice(list(values), rows)
    is_usual = False
    if choose:
        usual, follows = choose(log), rng.random(rows) >= explores
        log.loc[follows, list(usual)] = pd.DataFrame(usual, log.index)[follows]
        is_usual = (log[list(usual)] == pd.DataFrame(usual, log.index)).all(axis=1)
    sent = log.action == "message"
    log["propensity"] = explores * np.where(sent, 0.5 / 60, 0.5) + (1 - explores) * is_usual
    log.loc[~sent, list(PARTS)] = None
    return with_rewards(log, rng, synergy)


def with_rewards(log, rng, synergy=0.0):
    cost = 0.5 * (log.channel == "sms") + 0.1 * (log.channel == "email")
    return log.assign(
        reward=3 * log.young + profit(log, synergy) + cost + rng.normal(size=len(log))
    )


def served(scorer, synergy=0.0):
    """The model's true profit a customer, above that of sending nothing."""
    people = pd.DataFrame({"young": [0, 1]})
    return profit(people.join(scorer.score(people)).fillna(""), synergy).mean()
