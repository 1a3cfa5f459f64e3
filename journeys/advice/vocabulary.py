"""What systems call their columns, files and kinds of event. Patterns meet names as `words`."""

import re
from collections.abc import Iterable

_PERSON = (
    r"(customer|user|client|account|member|person|visitor|contact|cust|household|subscriber"
    r"|shopper|profile|recipient|buyer|lead|player|donor|distinct|external)"
)
_OFFER = r"(action|offer|campaign|creative|promotion|promo|message|template|treatment|variant)"
_MONEY = r"(revenue|amount|total|spend|spent|sales?|profit|margin|value|price|gmv)"
PAST = r"\b(last|past|prev(ious)?|prior|before|since|recent|histor\w+|lifetime|first|lag\d*)\b"
_NOT_PAST = rf"(?!.*{PAST})"

# For each role, patterns for a whole name, in order of preference.
ROLES = {
    "propensity": [
        r"propensity( score)?|p ?score",
        r"(?!.*\b(churn|purchase|buy|conversion|click)).*\b(propensity|chance|probability|prob)\b.*",
    ],
    "customer": [
        r"(customer|user|cust) ?(id|no|number|key)?",
        rf"(\w+ )?{_PERSON} ?(id|no|number|key|uuid)|{_PERSON}",
        rf"({_PERSON} )?e ?mail( address)?",
        r"u?u?id",
        r"(?!.*\b(order|campaign|event|message|product|item|offer|store|send))(\w+ ){1,2}id",
    ],
    "event": [r"(event|activity|metric)( (type|name|kind))?", r"kind|type"],
    "time": [
        r"(event )?(time ?(stamp)?|ts|date ?(time)?)( utc)?",
        r"(created|sent|send|order(ed)?|decision|occurred) ?(at|on|date|time|utc)?( utc)?",
        r"week|day|step|period|month|t",
        rf"{_NOT_PAST}(?!.*(birth|dob|sign|join|regist|updat)).*\b(time|timestamp|date|at|on)\b.*",
    ],
    "action": [
        r"action|treatment|arm|variant",
        rf"{_OFFER}( (name|type))?",
        rf"{_NOT_PAST}(?!.*\b(id|cost|count|date|time|at)\b).*\b{_OFFER}\b.*",
        rf"{_NOT_PAST}(?!message id).*\b{_OFFER} id",
        r"sent|treated|segment|group|item( id)?",
    ],
    "reward": [
        r"reward|profit|margin|revenue",
        r"amount|spend|sales",
        r"(order|grand) (total|value|amount)|total( (price|amount))?",
        r"converted|conversion|purchased?|bought|outcome|respon(se|ded)|click(ed)?",
        r"value",
        rf"{_NOT_PAST}(?!.*(refund|discount|tax|shipping)).*\b(revenue|amount|sales|outcome)\b.*",
        r"price",
    ],
    "ended": [r"ended|done|terminal|churned|left|finished"],
    "allowed": [r"allowed( actions)?"],
}
PARTS = [
    r"((send|message|email) )?(channel|medium|creative|template|variant|theme|tone|image|cta)",
    r"(email )?subject( line)?|headline|offer|incentive|discount( (rate|level|pct|percent))?",
    r"(send )?(hour|slot|daypart)|(send time|time of day|time slot)",
]
SINCE = [r".*\b(created|sign(ed)? ?up|join(ed)?|regist\w+|subscribed|since|optin|added)\b.*"]
EVENT_ID = [r"(event|message|insert) id"]
ORDER_ID = [r"(order|transaction|invoice|charge|payment)( (id|no|number))?"]
OWN_ID = [*EVENT_ID, *ORDER_ID, r"name", r"id"]  # of a row in a file of orders
STATUS = [r"((financial|payment|order) )?(status|state)"]
UNPAID = r"fail|cancel|void|declin|pending|expired|unpaid|abandon|^refunded"

_SALE = r"purchase|order|transaction|bought|payment|booking|invoice|charge"
_NO_SALE = (
    r"ship|deliver|cancel|fail|\bsent|fulfil|updat|start|view|product|info|method|abandon|declin"
    r"|page|click|open|pending"
)
_CHANNEL = r"e ?mail|mail|sms|push|newsletter|voucher|coupon|call"
KINDS = {
    "endings": r"unsubscrib|opt(ed)? ?out|churn|^(?=.*(clos|delet|cancel))"
    r"(\w+$|.*\b(account|subscription|user|membership)\b)",
    "refunds": r"refund|\breturn(s|ed)?\b",
    "sends": rf"^({_CHANNEL})$|^(?!.*({_SALE}|fail))"
    r".*\b(sent|sends?|received|deliver(ed|y)|impression|e?mailed|shown)\b",
    "rewards": rf"^(?!.*({_NO_SALE})).*({_SALE}|conver(sion|t)|\bsales?\b)",
}
LATER_STEP = r"\b(received|deliver(ed|y))\b"  # of a send that may be logged too
# The kind that all rows of a file have, by a word in its name.
FILES = {
    "unsubscribed": r"unsub|opt ?out|churn",
    "refund": r"refund|\breturns\b",
    "click": r"click",
    "open": r"\bopen",
    "bounce": r"bounce",
    "view": r"view|visit|session",
    "purchase": rf"{_SALE}|conversion|\bsales\b",
    "sent": rf"\b(sent|sends?|deliver\w+|campaigns?|mailings?|messages?|offers?|({_CHANNEL})s?)\b",
}
PEOPLE = rf"\b(?!recipient)({_PERSON}s?|people|audience|demographics?)\b"

_SEND = rf"({_CHANNEL}|action|send|contact|message|treatment)s?"
NOTHING = [
    rf"none|(do )?nothing|hold ?out( group)?|no ?{_SEND}|not (sent|mailed|contacted|treated)"
]
# In a log of sends, each of these may name a message that went out.
UNTREATED = [
    r"control( group)?|ctrl|untreated|wait|no|n|false",
    r"no (offer|promo(tion)?|discount|campaign|incentive|ad|nudge)",
]
NUMBERED_ACTIONS = r"\b(id|item|campaign|creative|template|variant|offer)\b"  # 0 is one of them

LATER = r"\b(next|after|post|following|future|subsequent|outcome|label|target)\b"
OUTCOME = (
    r"\b(open(ed)?|click(ed)?|converted|conversions?|purchased?|bought|ordered|redeemed|redemption"
    r"|visit(ed)?|respon(se|ded)|replied|bounced?|delivered|unsub\w*|churn(ed)?|refund(ed)?"
    r"|revenue|profit|margin|reward)\b"
    r"|^(opens|clicks|amount|sales|cost|y|order (total|value|amount|id))$"
)
SUMMARY = rf"{PAST}|\d+ ?(d|w|m|days?|weeks?|months?)\b|\b(rate|per|avg|average|mean|days|ever)\b"
# A file of customers shows them as they were when it was exported.
CHANGES = (
    rf"{OUTCOME}|\b({_MONEY}|orders?|purchases|visits|opens|clicks|ltv|clv|lifetime|last|recency"
    r"|frequency|status|state|(in)?active|subscribed|marketing|consent|score|rating|points|tags?"
    r"|tier|balance|aov|rfm|engagement|stage)\b"
)
CODE = r"\b(id|zip|code|postcode|type|region|segment)\b"
ROW_NUMBER = r"unnamed \d+|index( level \d+)?|row( (id|no|number))?"
PERSONAL = r"((first|last|full|customer|user) ?)?name|phone( number)?|.*address\d?|uuid"


def words(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split())


def ranked(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    """The names that fit, best first. A nested column also fits by its last part."""
    names = sorted(names, key=lambda name: name.count("."))
    fits = (
        name
        for pattern in patterns
        for name in names
        if any(re.fullmatch(pattern, words(part)) for part in (name, name.rpartition(".")[2]))
    )
    return list(dict.fromkeys(fits))


def pick(patterns: Iterable[str], names: Iterable[str]) -> str | None:
    return next(iter(ranked(patterns, names)), None)


def kinds_by_key(kinds: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {key: [] for key in KINDS}
    for kind in kinds:
        if key := next((key for key in KINDS if re.search(KINDS[key], words(kind))), None):
            found[key].append(kind)
    # One message is sent and then delivered, and one order is placed and then paid.
    sends = {words(kind) for kind in found["sends"]}
    found["sends"] = [
        kind
        for kind in found["sends"]
        if not {re.sub(LATER_STEP, verb, words(kind)) for verb in ("sent", "send")}
        & (sends - {words(kind)})
    ]
    orders = [kind for kind in found["rewards"] if not re.search("payment|charge", words(kind))]
    return found | {"rewards": orders or found["rewards"]}
