"""Self-contained HTML reports: `page` lays them out, and `words` fits them to their stream."""
