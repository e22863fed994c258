"""pg_catalog and information_schema, made from the policy and answered in the workbench."""

from gateway.catalog.catalog import Catalog, CatalogQuery

__all__ = ["Catalog", "CatalogQuery"]
