"""`runyard-cli`: an agent on the current folder, for terminals, scripts and the official Agent SDKs."""
