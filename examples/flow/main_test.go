package main

func Example() {
	main()
	// Output: shifted by [2.3 -1.6], found [2.3 -1.6]
}
