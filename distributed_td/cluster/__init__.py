"""Running the actor–learner loop on Ray. The only package that imports Ray."""
