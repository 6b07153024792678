"""Muster as its users run it: the chart and the images, on a cluster with nodes."""
