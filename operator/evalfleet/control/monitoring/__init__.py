"""Prometheus metrics, for any process that runs the controllers.

Gauges are worked out from the resources at each scrape, so they cannot drift and go when their run does.
Counters grow by the difference between a status and the one that replaced it, once that write has
succeeded. The status itself thus says what has been counted, also to an operator that has restarted.
"""
