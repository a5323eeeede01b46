"""Problems whose design is written out from terms: additive models, families and panels."""
