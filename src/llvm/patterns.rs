//! Queries that workarounds use to recognise the patterns that a back end matches.
