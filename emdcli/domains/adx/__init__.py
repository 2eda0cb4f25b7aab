"""The ad exchange of Areyan Viqueira, Cousins, Mohammad and Greenwald (UAI 2019)."""
