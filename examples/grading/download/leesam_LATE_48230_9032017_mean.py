count = int(input("How many numbers? "))
numbers = input("The numbers: ").split()
print(sum(map(int, numbers)) / count)
