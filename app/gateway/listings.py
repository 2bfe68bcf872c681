"""Published prices and context windows, from the data that genai-prices ships. Nothing is fetched."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from genai_prices.data import providers
from genai_prices.types import ModelPrice, TieredPrices

from app.gateway.prices import Price, Rates, nano


@dataclass(frozen=True, slots=True)
class Listing:
    price: Price | None = None
    context_window: int | None = None


def seller_at(base_url: str) -> str | None:
    return next((seller.id for seller in providers if re.match(seller.api_pattern, base_url)), None)


def listing(seller_id: str | None, model_id: str) -> Listing:
    seller = next((seller for seller in providers if seller.id == seller_id), None)
    if seller is None or (model := seller.find_model(model_id, all_providers=providers)) is None:
        return Listing()
    return Listing(_price(model.get_prices(datetime.now(UTC))), model.context_window)


def _price(listed: ModelPrice) -> Price | None:
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    write = listed.cache_write_mtok or listed.input_mtok
    read = listed.input_mtok if listed.cache_read_mtok is None else listed.cache_read_mtok
    columns = (listed.input_mtok, listed.output_mtok, read, write, listed.cache_write_1h_mtok or write)
    starts = {tier.start for column in columns if isinstance(column, TieredPrices) for tier in column.tiers}
    tiers = tuple(Rates(start, *(_rate(column, start) for column in columns)) for start in sorted({0, *starts}))
    return Price(tiers, search=_rate(listed.web_searches_kcount or Decimal(0), 0) // 1000)


def _rate(listed: Decimal | TieredPrices, above: int) -> int:
    if isinstance(listed, TieredPrices):
        listed = next((tier.price for tier in reversed(listed.tiers) if tier.start <= above), listed.base)
    return nano(listed)
