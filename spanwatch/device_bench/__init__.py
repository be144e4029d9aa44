"""`spanwatch bench`: latency, throughput and memory of this device."""
