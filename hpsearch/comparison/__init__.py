"""Which strategy pays: many searches at equal cost, and a verdict on them."""
