"""The stream-json control protocol, through which the official Agent SDKs drive this command."""
