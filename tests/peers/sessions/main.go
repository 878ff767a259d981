// Opens one exec, attach or port-forward with client-go, on its own standard streams.
//
//	sessions KUBECONFIG stream|forward spdy|websocket URL
//
// A stream exits with the command's code. A forward prints its local address, and runs until its input ends.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/exec"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func stream(config *rest.Config, websocket bool, target *url.URL) error {
	executor := must(remotecommand.NewSPDYExecutor(config, "POST", target))
	if websocket { // it offers only v5.channel.k8s.io
		executor = must(remotecommand.NewWebSocketExecutor(config, "GET", target.String()))
	}
	streams := remotecommand.StreamOptions{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	return executor.StreamWithContext(context.Background(), streams)
}

func forward(config *rest.Config, websocket bool, target *url.URL) error {
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return err
	}
	dialer := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, "POST", target)
	if websocket {
		dialer = must(portforward.NewSPDYOverWebsocketDialer(target, config))
	}
	stop := make(chan struct{})
	go func() {
		io.Copy(io.Discard, os.Stdin)
		close(stop)
	}()
	addresses, ports := []string{"127.0.0.1"}, []string{":8080"}
	return must(portforward.NewOnAddresses(dialer, addresses, ports, stop, nil, os.Stdout, os.Stderr)).ForwardPorts()
}

func main() {
	config := must(clientcmd.BuildConfigFromFlags("", os.Args[1]))
	open := map[string]func(*rest.Config, bool, *url.URL) error{"stream": stream, "forward": forward}[os.Args[2]]
	err := open(config, os.Args[3] == "websocket", must(url.Parse(os.Args[4])))
	var exited exec.CodeExitError
	if errors.As(err, &exited) {
		os.Exit(exited.Code)
	}
	must(0, err)
}
