"""Tiny models as IR, for tests of what lies around a program."""

from functools import cache

from .reference import build

ECHO = b"""
graph.model do {
  %x = graph.input "x" : tensor<1x2xi32>
  %y = graph.concat %x, %x {axis = 1} : tensor<1x4xi32>
  graph.output "y" %y
}
"""
DELAY = b"""
graph.model do {
  %x = graph.input "x" : tensor<1x2xi32>
  %last = graph.state "last" 0 : tensor<1x2xi32>
  graph.update %last, %x
  graph.output "y" %last
}
"""
"""Each answer is the request before it."""

program = cache(build)
