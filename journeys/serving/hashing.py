"""Customers' and decisions' ids, and the lasting numbers that follow from them.

Ledgers depend on these hashes: a change would reshuffle every group and repeat every retry.
"""

import re
from collections.abc import Sequence
from hashlib import blake2b
from zlib import crc32

import numpy as np

from journeys.errors import InputError
from journeys.io.binary import decoded
from journeys.io.ids import refuse_rounded
from journeys.io.names import NULL_MARKS, id_form
from journeys.io.raw_table import RawTable

LONGEST_ID = 256
BUCKETS = 16**3  # one for each prefix of three hex digits
_PREFIXES = [f"{bucket:03x}" for bucket in range(BUCKETS)]
_ORDINARY = re.compile(r"(?!(?i:true|false)$)[\w@+=/:-]{1,256}", re.ASCII)
_SOUND = f"[^\\x00-\\x1f\\x7f]{{1,{LONGEST_ID}}}"
_PROBLEM = f"is no customer's id. Give 1 to {LONGEST_ID} characters, and no control character."


def checked_id(customer: object) -> str:
    """In the one form, so that 17, 17.0 and "17" are one customer."""
    if isinstance(customer, str) and _ORDINARY.fullmatch(customer) and customer not in NULL_MARKS:
        return customer
    if not re.fullmatch(_SOUND, text := id_form(decoded([customer])[0])):
        raise InputError(f"customer: this {_PROBLEM}")
    return text


def read_ids(raw: RawTable, column: str, of_customers: bool = True) -> list[str]:
    """`checked_id` for a whole column. Other ids than customers' keep their letter case."""
    ids = raw.ids(column) if of_customers else raw.texts(column)
    names = ids.categories.astype(str)
    raw.refuse(~np.asarray(names.str.fullmatch(_SOUND))[ids.codes], column, _PROBLEM)
    refuse_rounded(raw, column)
    return names.to_numpy(object)[ids.codes].tolist()


def buckets_of(customers: Sequence[str]) -> np.ndarray:
    return np.array([crc32(customer.encode()) for customer in customers], np.int64) % BUCKETS


def customer_key(customer: str) -> str:
    """What the ledger indexes: the customer's bucket, and their id.

    Decisions' ids start with the bucket too. So a large plan, written bucket by bucket, passes
    through both indexes once, where it would otherwise rewrite them with every commit.
    """
    return _PREFIXES[crc32(customer.encode()) % BUCKETS] + customer


def decision_id(customer: str, occasion: str) -> str:
    """The same for the same customer and occasion: a plan's time, or a request's key."""
    digest = blake2b(f"{customer}\0{occasion}".encode(), digest_size=16).hexdigest()
    return customer_key(customer)[:3] + digest[:-3]


def planned_id(customer: str, moment: int, is_ranking: bool = False) -> str:
    return decision_id(customer, f"{'ranking ' * is_ranking}plan {moment}")


def uniform_draws(decision_ids: Sequence[str]) -> np.ndarray:
    """A number in [0, 1) for each decision, so that its draw is the same alone or in a batch."""
    return _uniform(bytes.fromhex("".join([each[3:19] for each in decision_ids])))


def second_draws(decision_ids: Sequence[str]) -> np.ndarray:
    """Another, from the rest of each id, for the values of an action's parts."""
    return _uniform(bytes.fromhex("".join([each[19:] + "000" for each in decision_ids])))


def lots_of(customers: Sequence[str], salt: str) -> np.ndarray:
    """Four independent numbers in [0, 1) for each customer. [customers, 4]"""
    digests = (blake2b(f"{salt}\0{each}".encode(), digest_size=32).digest() for each in customers)
    return _uniform(b"".join(digests)).reshape(-1, 4)


def challenger_lots(customers: Sequence[str], salt: str) -> np.ndarray:
    """One more. Those below a challenger's share are its customers."""
    return lots_of(customers, f"{salt}\0challenger")[:, 0]


def _uniform(digests: bytes) -> np.ndarray:
    return (np.frombuffer(digests, ">u8") >> 11) / 2.0**53
