package config

// Peek returns what can be read of a file that may not load yet, such as one that includes rules which are still to be made.
// The result is not validated, and is empty if there is no such file.
func Peek(name string) *File {
	f, err := Load(name)
	if err == nil {
		return f
	}
	f = &File{places: places{"": {file: name, line: 1}}}
	d := decoder{places: f.places}
	d.include(f, name, map[string]bool{})
	f.fillDefaults()
	return f
}
