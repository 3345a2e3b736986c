"""Networks, training loops and preprocessing that several models share."""
