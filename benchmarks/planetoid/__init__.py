"""The layers on Cora, CiteSeer and PubMed."""
