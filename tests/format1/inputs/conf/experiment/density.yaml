# @package _global_
study:
  title: Interval density
  pictures: [density]
