package localserver

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/tidings/tidings/internal/config"
)

// Mosquitto is an MQTT broker.
type Mosquitto struct{ *Process }

// MosquittoOptions adds access control to Options, whose Settings are lines of mosquitto.conf.
type MosquittoOptions struct {
	Options
	// Passwords, by user name, make the broker refuse anonymous clients.
	Passwords map[string]string
	// PasswordFile is the text of a password_file, to be used in place of Passwords.
	PasswordFile string
	// ACL is the text of an acl_file. If it is empty, every client may do everything.
	ACL string
}

// StartMosquitto starts a broker. Unless the settings turn persistence on, a restart loses sessions and retained messages.
func StartMosquitto(ctx context.Context, options MosquittoOptions) (*Mosquitto, error) {
	program, err := find("mosquitto", "demo")
	if err != nil {
		return nil, err
	}
	p, err := launch(ctx, "mosquitto", options.Options, func(p *Process) error {
		p.argv = []string{program, "-c", p.path("mosquitto.conf")}
		if err := p.dropRoot(); err != nil {
			return err
		}
		lines := []string{
			fmt.Sprintf("listener %d 127.0.0.1", p.Port),
			fmt.Sprintf("allow_anonymous %t", len(options.Passwords) == 0 && options.PasswordFile == ""),
			"set_tcp_nodelay true",
		}
		if options.PasswordFile != "" {
			if err := p.write("passwords", options.PasswordFile); err != nil {
				return err
			}
			lines = append(lines, "password_file "+p.path("passwords"))
		} else if len(options.Passwords) > 0 {
			if err := writePasswords(ctx, p, options.Passwords); err != nil {
				return err
			}
			lines = append(lines, "password_file "+p.path("passwords"))
		}
		if options.ACL != "" {
			if err := p.write("acl", options.ACL); err != nil {
				return err
			}
			lines = append(lines, "acl_file "+p.path("acl"))
		}
		return p.write("mosquitto.conf", append(lines, options.Settings...)...)
	})
	if err != nil {
		return nil, err
	}
	return &Mosquitto{p}, nil
}

// writePasswords has the file hashed in place, which keeps the passwords off a command line.
func writePasswords(ctx context.Context, p *Process, passwords map[string]string) error {
	program, err := find("mosquitto_passwd", "demo")
	if err != nil {
		return err
	}
	var lines []string
	for user, password := range passwords {
		lines = append(lines, user+":"+password)
	}
	if err := p.write("passwords", lines...); err != nil {
		return err
	}
	_, err = p.run(ctx, nil, program, "-U", p.path("passwords"))
	return err
}

// SetAccess replaces the password_file and the acl_file of a broker that was started with both.
// The broker then drops each client whose login is no longer valid, and holds the others to the new rules.
func (s *Mosquitto) SetAccess(ctx context.Context, passwordFile, acl string) error {
	for name, text := range map[string]string{"passwords": passwordFile, "acl": acl} {
		if err := s.write(name+".new", text); err != nil {
			return err
		}
		if err := os.Rename(s.path(name+".new"), s.path(name)); err != nil {
			return err
		}
	}
	err := s.ifRunning(func(p *os.Process) error { return p.Signal(syscall.SIGHUP) })
	if err != nil { // it has died, or the system has no signals
		return s.Restart(ctx)
	}
	return nil
}

// URL returns the broker's URL, without a user.
func (s *Mosquitto) URL() config.URL { return config.URL("tcp://" + s.Address) }
