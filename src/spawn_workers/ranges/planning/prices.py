"""Reads what a paid Actor charges."""

import re

from ... import clock
from ...apify_api.runs import Json, number, parse_timestamp, section
from ..core.rules import Pricing

START_EVENT = 'apify-actor-start'
ROW_EVENT = 'apify-default-dataset-item'

_START_NAME = re.compile(r'start(ed|up)?($|[-_ ](?!url))', re.IGNORECASE)


def read_prices(actor: Json, memory_mbytes: int, tier: str | None) -> Pricing:
    """Return the prices that apply now. Where the account's tier is unknown, the highest are taken.

    The prices are a forecast, by which ranges are sized. If no event is marked as a row's, the cheapest is taken for
    it: a costly one may be a start fee.
    """
    infos = [
        (parse_timestamp(info.get('startedAt')) or 0, info) for info in map(section, actor.get('pricingInfos') or [])
    ]
    _, info = max((each for each in infos if each[0] <= clock.wall()), key=lambda each: each[0], default=(0, Json()))
    if info.get('pricingModel') not in ('PRICE_PER_DATASET_ITEM', 'PAY_PER_EVENT'):
        return Pricing()
    listed = section(info, 'pricingPerEvent', 'actorChargeEvents')
    events = {name: section(listed, name) for name in listed}
    prices = {
        name: _usd(event.get('eventPriceUsd'), section(event, 'eventTieredPricingUsd'), 'tieredEventPriceUsd', tier)
        for name, event in events.items()
    }
    start_usd = prices.pop(START_EVENT, 0) * max(1, memory_mbytes / 1024)
    row_usd = prices.pop(ROW_EVENT, 0)
    row_usd += _usd(info.get('pricePerUnitUsd'), section(info, 'tieredPricing'), 'tieredPricePerUnitUsd', tier)
    for name in list(prices):
        if is_start_fee(name, events[name]):
            start_usd += prices.pop(name)
    primary_usd = sum(usd for name, usd in prices.items() if events[name].get('isPrimaryEvent'))
    tiers = [section(info, 'tieredPricing'), *(section(event, 'eventTieredPricingUsd') for event in events.values())]
    return Pricing(
        per_result=True,
        start_usd=start_usd,
        row_usd=row_usd + primary_usd or min(filter(None, prices.values()), default=0),
        least_cap_usd=number(info.get('minimalMaxTotalChargeUsd')) or 0,
        is_upper_bound=any(len(each) > 1 and tier not in each for each in tiers),
    )


def is_start_fee(name: str, event: Json) -> bool:
    """Return whether an event is charged once for a run. Many authors say so only in its name."""
    return bool(event.get('isOneTimeEvent') or _START_NAME.search(name))


def _usd(flat: object, tiers: Json, key: str, tier: str | None) -> float:
    prices = {name: number(section(tiers, name).get(key)) or 0 for name in tiers}
    return prices.get(tier or '') or max([number(flat) or 0, *prices.values()])
