package main

func Example() {
	main()
	// Output:
	// test accuracy: 1.0
	// a point on spiral 0: [1.0 0.0]
	// a point on spiral 1: [0.0 1.0]
}
