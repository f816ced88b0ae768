package localserver

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/tidings/tidings/internal/config"
)

// RabbitMQ is a broker that serves only MQTT, and admits every client.
type RabbitMQ struct {
	*Process
	epmd *Process // Erlang would start one that listens everywhere and outlives the broker
}

// StartRabbitMQ starts a node with the MQTT plugin. Settings are lines of rabbitmq.conf.
func StartRabbitMQ(ctx context.Context, options Options) (*RabbitMQ, error) {
	program, err := find("rabbitmq-server", "test")
	if err != nil {
		return nil, err
	}
	// Debian's script in /usr/sbin always uses the system's user and folders. The real one lies beside its target.
	program = filepath.Join(filepath.Dir(resolved(program)), "rabbitmq-server")
	mapper, err := find("epmd", "test")
	if err != nil {
		return nil, err
	}
	distribution, err := FreePort(0)
	if err != nil {
		return nil, err
	}
	s := new(RabbitMQ)
	s.epmd, err = launch(ctx, "epmd", Options{}, func(p *Process) error {
		p.argv = []string{mapper, "-address", "127.0.0.1", "-port", strconv.Itoa(p.Port)}
		return p.dropRoot()
	})
	if err != nil {
		return nil, err
	}
	s.Process, err = launch(ctx, "rabbitmq", options, func(p *Process) error {
		p.argv = []string{program}
		p.env = []string{
			"RUNNING_UNDER_SYSTEMD=true", // or the script stays as the parent, and its death would not end the node
			"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1:1 +SDcpu 1:1 +SDio 1", // more threads wait for each other on a busy machine
			fmt.Sprint("ERL_EPMD_PORT=", s.epmd.Port), fmt.Sprint("RABBITMQ_DIST_PORT=", distribution),
			"RABBITMQ_NODENAME=tidings@localhost", "RABBITMQ_LOGS=-", "RABBITMQ_LOG_BASE=" + p.Folder,
			"RABBITMQ_MNESIA_BASE=" + p.path("data"),
			"RABBITMQ_CONF_ENV_FILE=" + p.path("none"), "RABBITMQ_ADVANCED_CONFIG_FILE=" + p.path("none.config"),
			"RABBITMQ_CONFIG_FILE=" + p.path("rabbitmq.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE=" + p.path("plugins"),
		}
		if err := p.dropRoot(); err != nil {
			return err
		}
		if err := p.write("plugins", "[rabbitmq_mqtt]."); err != nil {
			return err
		}
		listeners := []string{"listeners.tcp = none", "mqtt.listeners.tcp.1 = " + p.Address}
		return p.write("rabbitmq.conf", append(listeners, options.Settings...)...)
	})
	if err != nil {
		return nil, errors.Join(err, s.epmd.Close())
	}
	return s, nil
}

// URL returns the broker's URL.
func (s *RabbitMQ) URL() config.URL { return config.URL("tcp://" + s.Address) }

// Close ends the node and its port mapper.
func (s *RabbitMQ) Close() error { return errors.Join(s.Process.Close(), s.epmd.Close()) }
