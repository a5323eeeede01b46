"""What an analyst asks of a fit: is there an effect, how large in all, and how well does it forecast?"""
