from stats import mean

input()
print(mean([int(word) for word in input().split()]))
