package console

import "regexp"

// Route is one of the console's routes, with "1" for each part of its path that varies.
type Route struct {
	Method, Path string
	ForEveryone  bool // any account may use it
}

// Routes lets the tests of rights cover every route.
func Routes() (ofInstallation, ofTask, ofDraft []Route) {
	pattern := regexp.MustCompile(`^(GET|POST) (.*?)(\{\$\})?$`)
	list := func(routes []route) (all []Route) {
		for _, r := range routes {
			if parts := pattern.FindStringSubmatch(r.pattern); parts != nil && r.needs != anyone {
				path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(parts[2], "1")
				all = append(all, Route{Method: parts[1], Path: path, ForEveryone: r.needs == viewer})
			}
		}
		return all
	}
	return list(installationRoutes()), list(taskRoutes()), list(draftRoutes())
}
