def mean(numbers):
    return sum(numbers) // len(numbers)


if __name__ == "__main__":
    input()
    print(mean([int(word) for word in input().split()]))
