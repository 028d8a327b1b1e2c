package ir

// The sizes of a step of a stream: the positions that it takes, those before them, and the steps before it modulo 2.
const (
	CountSize    = SizePrefix + "feed"
	PositionSize = SizePrefix + "position"
	TurnSize     = SizePrefix + "turn"
)

// The name of a State starts with one of these. A history has a row for each position, or is a ring of rows. A carry has a recurrence's last rows.
const (
	HistoryPrefix = "$history."
	CarryPrefix   = "$carry."
)

// HistoryAxis returns where a history has its positions: next to last, so that a row of one head is a run and rows follow one another.
func HistoryAxis(rank int) int { return max(rank-2, 0) }
