//! What rclone's S3 server cannot play: a policy, and a commit that fails. The answers are those of Amazon's API reference.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::harness::Sandbox;
use crate::harness::process::Outcome;
use crate::harness::server::HOST;

/// The MD5 of `id\n1\n`, and the ETag of an object with that one part.
const PART_TAG: &str = "bc9280dfc1d4e67233f138f5bbbf0951";
const OBJECT_TAG: &str = "3b10cabcaf87f173de28122fd6dc36e9-1";

/// A status and a body. Status 0 hangs up.
type Answer = (u16, &'static str);

const COMPLETED: Answer = (200, "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>");
const NO_SUCH_UPLOAD: Answer = (404, "<Error><Code>NoSuchUpload</Code></Error>");
const HANG_UP: Answer = (0, "");

struct Bucket {
    /// The ETag of the object, if the key may read it.
    readable: Option<&'static str>,
    /// To each request to complete the upload, in turn.
    completions: Vec<Answer>,
}

impl Bucket {
    /// Also gives the head of each request to complete the upload.
    fn upload(mut self, sandbox: &Sandbox, options: &str) -> (Outcome, Vec<String>) {
        let listener = TcpListener::bind((HOST, 0)).unwrap();
        let url = format!("s3://key:sesame@files/a.csv?endpoint=http://{}", listener.local_addr().unwrap());
        let (sender, completions): (_, Receiver<String>) = mpsc::channel();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                self.answer(&client, |head| _ = sender.send(head.to_owned()));
            }
        });
        sandbox.write("in.csv", "id\n1\n");
        (sandbox.run(&format!("copy in.csv {url} {options}")), completions.try_iter().collect())
    }

    fn answer(&mut self, mut client: &TcpStream, note_completion: impl Fn(&str)) {
        let mut request = BufReader::new(client);
        let head = Vec::from_iter(request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        request.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
        let head = head.join("\n");
        let ((status, body), tag) = match (head.split(' ').next().unwrap(), self.readable) {
            ("HEAD", Some(tag)) => ((200, ""), tag),
            ("POST", _) if head.contains("uploadId=") => {
                note_completion(&head);
                (self.completions.remove(0), "")
            }
            ("POST", _) => {
                ((200, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>"), "")
            }
            ("PUT", _) => ((200, ""), PART_TAG),
            ("HEAD", None) => ((403, ""), ""),
            _ => ((403, "<Error><Code>AccessDenied</Code></Error>"), ""),
        };
        if status != 0 {
            let headers = format!("etag: \"{tag}\"\r\ncontent-length: {}\r\nconnection: close", body.len());
            client.write_all(format!("HTTP/1.1 {status} Status\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        }
    }
}

pub fn a_key_that_may_only_put_is_enough(sandbox: &Sandbox) {
    let upload = |answer, options| Bucket { readable: None, completions: vec![answer] }.upload(sandbox, options);
    let (outcome, completions) = upload(COMPLETED, "");
    outcome.succeeds();
    assert!(completions.len() == 1 && !completions[0].contains("if-none-match"), "{completions:?}");

    let (outcome, completions) = upload((412, "<Error><Code>PreconditionFailed</Code></Error>"), "--mode create");
    outcome.exits(&[1]).says("PreconditionFailed");
    assert!(completions[0].contains("if-none-match: *"), "{completions:?}");
}

pub fn completing_an_upload_is_tried_again(sandbox: &Sandbox) {
    let late_error = (200, "<Error><Code>InternalError</Code></Error>");
    for (readable, completions, status) in [
        (None, vec![(503, ""), late_error, COMPLETED], 0),
        // The first request did complete it, which only the object's tag can tell.
        (Some(OBJECT_TAG), vec![HANG_UP, NO_SUCH_UPLOAD], 0),
        (Some("another"), vec![HANG_UP, NO_SUCH_UPLOAD], 3),
        (None, vec![HANG_UP, NO_SUCH_UPLOAD], 3),
        (None, vec![NO_SUCH_UPLOAD], 1),
    ] {
        let count = completions.len();
        let (outcome, requests) = Bucket { readable, completions }.upload(sandbox, "");
        outcome.exits(&[status]);
        assert_eq!(requests.len(), count);
    }
}
