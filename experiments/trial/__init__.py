"""The blind trial: models trained by the stock `Trainer` on secret worlds, then audited through the public API."""
