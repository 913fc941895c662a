print(input())  # the judge is waiting too
