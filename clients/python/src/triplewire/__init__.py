"""A client of the Triplewire broker: `Client` for plain scripts, and `AsyncClient` for asyncio."""

from ._async_client import AsyncClient, AsyncSubscription
from ._client import Client, Subscription
from ._errors import TriplewireError
from ._messages import Event, Published, Receipt, Reply, Signer

__all__ = [
    "AsyncClient",
    "AsyncSubscription",
    "Client",
    "Event",
    "Published",
    "Receipt",
    "Reply",
    "Signer",
    "Subscription",
    "TriplewireError",
]
