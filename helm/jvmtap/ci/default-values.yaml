# Nothing set: monitoring only, which needs no image.
{}
