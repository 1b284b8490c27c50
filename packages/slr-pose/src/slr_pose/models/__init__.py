"""The GCN-BERT network and its layers."""
