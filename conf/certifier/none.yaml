# No check on held-out data, and so no revenue is reported
{}
