"""The default method against its peers, on a folder of fully labelled sets."""
