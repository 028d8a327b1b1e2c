# Shortens the output of `go test -v` to what `go test` prints, and counts the tests.
# Fails if one was skipped for any reason other than a missing GPU.

/^=== (RUN|CONT|NAME|PAUSE)/ { test = $3; next }

/^ *--- PASS: / { passed++; next }

/^ *--- FAIL: / { failed++; printf "%s\n%s", $0, said[$3]; next }

/^ *--- SKIP: / {
	if (said[$3] ~ /no CUDA device/) {
		skipped++
	} else {
		failed++
		printf "%s\n%s    only a test that needs a GPU may skip\n", $0, said[$3]
	}
	next
}

/^    / && test != "" { said[test] = said[test] $0 "\n"; next }

/^PASS$/ { next }

/^(ok|FAIL) *\t/ { test = ""; split("", said) }

{ print; fflush() }

END {
	printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
	exit (failed > 0 || passed == 0)
}
