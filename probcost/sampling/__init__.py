"""Monte Carlo methods that know only log densities."""
