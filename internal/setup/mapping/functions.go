package mapping

// The fields of the functions. Each Label, Title and Help in this file is a phrase that the console translates.
var (
	keepFirst  = Param{Label: "Characters kept at the start", Number: true, Default: "1", Optional: true}
	keepLast   = Param{Label: "Characters kept at the end", Number: true, Default: "1", Optional: true}
	secretKey  = Param{Label: "Secret key", Secret: true}
	someText   = Param{Label: "Text"}
	someNumber = Param{Label: "Number", Number: true, Default: "1"}
	length     = Param{Label: "Number of characters", Number: true, Default: "1"}
	start      = Param{Label: "From position", Number: true, Default: "1"}
	upTo       = Param{Label: "Number of characters", Number: true, Optional: true}
	oldValue   = Param{Label: "Source value"}
	newValue   = Param{Label: "Becomes"}
	find       = Param{Label: "Find"}
	trimmed    = Param{Label: "Characters, if not spaces", Optional: true}
	padding    = Param{Label: "Fill with", Default: "0", Optional: true}
	pattern    = Param{Label: "Regular expression"}
	places     = Param{Label: "Decimal places", Number: true, Default: "2", Optional: true}
	fromUnit   = Param{Label: "From unit", Default: "yuan"}
	toUnit     = Param{Label: "To unit", Default: "fen"}
	zone       = Param{Label: "Time zone", Default: "Asia/Shanghai"}
	layout     = Param{Label: "Date pattern", Default: "%Y-%m-%d"}
	readLayout = Param{Label: "Date pattern, if not year-month-day", Optional: true}
)

// Groups lists the functions that a chain can have. An expression with any other is a formula.
var Groups = []Group{
	{Title: "Hide", Functions: []Function{
		{ID: "mask", Title: "Mask", Params: []Param{keepFirst, keepLast}, Help: "Replaces the middle with stars: 138****5678."},
		{
			ID: "hmac", Title: "Replace with a code", Params: []Param{secretKey},
			Help: "Equal values get equal codes of 64 characters, which cannot be reversed without the key.",
		},
		{
			ID: "sha256", Title: "Checksum (SHA-256)",
			Help: "Has no key, so it does not hide values that can be guessed, such as phone numbers.",
		},
	}},
	{Title: "Codes and missing values", Functions: []Function{
		{
			ID: "lookup", Title: "Translate codes", Params: []Param{oldValue, newValue}, Pairs: true,
			Help: "Replaces each listed value. Any other becomes NULL, so add a default after it.",
		},
		{
			ID: "defaultText", Title: "Default text", Params: []Param{someText}, operator: "??",
			Help: "Is used where the value is NULL.",
		},
		{
			ID: "defaultNumber", Title: "Default number", Params: []Param{someNumber}, operator: "??",
			Help: "Is used where the value is NULL.",
		},
		{ID: "nullIf", Title: "Treat as NULL", Params: []Param{someText}, Help: "Gives NULL where the value equals this text."},
		{
			ID: "try", Title: "NULL on failure",
			Help: "Gives NULL where an earlier function fails, so that the record is not parked.",
		},
	}},
	{Title: "Text", Functions: []Function{
		{ID: "trim", Title: "Trim", Params: []Param{trimmed}, Help: "Removes spaces from both ends."},
		{ID: "upper", Title: "Upper case", Help: "Lin becomes LIN."},
		{ID: "lower", Title: "Lower case", Help: "Lin becomes lin."},
		{ID: "left", Title: "First characters", Params: []Param{length}, Help: "Keeps the start of the text."},
		{ID: "right", Title: "Last characters", Params: []Param{length}, Help: "Keeps the end of the text."},
		{
			ID: "substr", Title: "Middle characters", Params: []Param{start, upTo},
			Help: "Positions count from 1. Without a number of characters, it keeps the rest.",
		},
		{ID: "replace", Title: "Replace text", Params: []Param{find, newValue}, Help: "Replaces every occurrence."},
		{
			ID: "prepend", Title: "Add text before", Params: []Param{someText}, operator: "+", reversed: true,
			Help: "NULL stays NULL.",
		},
		{ID: "append", Title: "Add text after", Params: []Param{someText}, operator: "+", Help: "NULL stays NULL."},
		{
			ID: "padLeft", Title: "Fill on the left", Params: []Param{length, padding},
			Help: "Fills a short text up to a length: 7 becomes 007.",
		},
		{
			ID: "regexFind", Title: "Extract by pattern", Params: []Param{pattern},
			Help: "Keeps the first group or the whole match, and gives NULL without a match.",
		},
		{
			ID: "regexReplace", Title: "Replace by pattern", Params: []Param{pattern, newValue},
			Help: "Replaces every match. $1 stands for the first group.",
		},
	}},
	{Title: "Numbers", Functions: []Function{
		{ID: "round", Title: "Round", Params: []Param{places}, Help: "2.345 becomes 2.35 with two places."},
		{ID: "add", Title: "Add a number", Params: []Param{someNumber}, operator: "+", Help: "A negative number subtracts."},
		{ID: "multiply", Title: "Multiply", Params: []Param{someNumber}, operator: "*", Help: "The result is exact."},
		{
			ID: "divide", Title: "Divide", Params: []Param{someNumber}, operator: "/",
			Help: "Round the result if the target has few decimal places.",
		},
		{
			ID: "convert", Title: "Convert a unit", Params: []Param{fromUnit, toUnit},
			Help: "Units include mm, cm, m, km, in; g, kg, jin, lb; m2, mu; s, min, h; fen, yuan; C, F.",
		},
	}},
	{Title: "Dates", Functions: []Function{
		{
			ID: "inZone", Title: "To local time", Params: []Param{zone},
			Help: "Turns an instant into what the clocks of a zone show.",
		},
		{
			ID: "fromZone", Title: "From local time", Params: []Param{zone},
			Help: "Turns what the clocks of a zone show into an instant.",
		},
		{
			ID: "format", Title: "Date as text", Params: []Param{layout},
			Help: "Writes a date in a pattern, where Y is the year, m the month, d the day, H the hour and M the minute.",
		},
		{ID: "year", Title: "Year only", Help: "2011-01-31 becomes 2011."},
		{ID: "addDays", Title: "Add days", Params: []Param{someNumber}, Help: "A negative number subtracts."},
	}},
	{Title: "Change the type", Functions: []Function{
		{ID: "string", Title: "To text", Help: "Any value becomes text, as the text functions need."},
		{ID: "int", Title: "To a whole number", Help: "007 becomes 7. A fraction fails, so round it first."},
		{ID: "decimal", Title: "To a decimal number", Help: "Reads a number from text."},
		{ID: "bool", Title: "To true or false", Help: "Accepts true, yes, y, on, 1 and their opposites."},
		{ID: "date", Title: "To a date", Params: []Param{readLayout}, Help: "Reads a date from text, or drops the time of day."},
		{ID: "timestamp", Title: "To a date and time", Params: []Param{readLayout}, Help: "Reads a date with its time from text."},
	}},
}
