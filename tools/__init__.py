"""The commands `npuc` and `npuc-opt`: arguments in, text out."""
