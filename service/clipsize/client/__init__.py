"""Clients for a bot. They fail closed, and load no compiled code."""

from clipsize.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
