"""Spark as a source, over Spark Connect."""

import warnings

# The client imports pandas, but the gateway fetches its rows through Arrow.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
