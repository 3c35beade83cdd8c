"""Do two samples differ, and in which columns?"""
