"""A document whose headings are questions, so its entries do not depend on model output."""

FAQ_DOCUMENT = """# Staff policy

## When must I submit an expense claim?

You must submit expense claims within 30 days of the purchase. Claims are paid with your salary.

## How much leave can I carry over?

You can carry over up to five days of annual leave into the next year.

## What does parking cost?

Parking permits cost $40 a month and renew on 1 March.
"""
