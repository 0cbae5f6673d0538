//! Merging several ordered scans into one run of requests.

use futures_util::future::try_join_all;
use livewell_protocol::RequestId;

use crate::ports::{Scan, Space};
use crate::record::{Place, RequestRecord};
use crate::{Relay, Result};

/// A request that a scan has come upon, with its record if that is what was scanned.
pub type Lead = (RequestId, Option<RequestRecord>);

struct Stream {
    scan: Scan,
    leads: Vec<Lead>,
    /// The last request that it has covered; `None` before its first read and after its last.
    reached: Option<RequestId>,
    done: bool,
}

pub struct Streams {
    streams: Vec<Stream>,
    descending: bool,
    /// How many rows have been read.
    pub read: usize,
}

fn request_in(space: Space, sort: &[u8]) -> Option<RequestId> {
    if space == Space::Ready { Place::request_in(sort) } else { RequestRecord::id_in(sort) }
}

impl Streams {
    pub fn new(scans: Vec<Scan>, descending: bool) -> Self {
        // Most sources are quiet, so each starts with a share of the limit and only the busy ones read on.
        let share = |scan: &Scan| (scan.limit / scans.len() + 10).min(scan.limit);
        let stream = |scan: &Scan| {
            let scan = Scan { descending, limit: share(scan), ..scan.clone() };
            Stream { scan, leads: Vec::new(), reached: None, done: false }
        };
        Self { streams: scans.iter().map(stream).collect(), descending, read: 0 }
    }

    /// The request up to which every stream has been read, or `None` if all have ended.
    fn frontier(&self) -> Option<RequestId> {
        let reached = self.streams.iter().filter_map(|stream| stream.reached);
        if self.descending { reached.max() } else { reached.min() }
    }

    /// Reads on, and returns the next leads in order, with the request that they are complete up to.
    pub async fn next(&mut self, relay: &Relay, limit: usize) -> Result<(Vec<Lead>, Option<RequestId>)> {
        let frontier = self.frontier();
        let behind = self.streams.iter_mut().filter(|stream| !stream.done && stream.reached == frontier);
        self.read += try_join_all(behind.map(|stream| stream.read(relay, limit))).await?.into_iter().sum::<usize>();
        let (frontier, descending) = (self.frontier(), self.descending);
        let covered = |id: RequestId| frontier.is_none_or(|at| if descending { at <= id } else { id <= at });
        let mut leads: Vec<Lead> =
            self.streams.iter_mut().flat_map(|stream| stream.leads.extract_if(.., |(id, _)| covered(*id))).collect();
        leads.sort_by(|a, b| if descending { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
        leads.dedup_by_key(|(id, _)| *id);
        Ok((leads, frontier))
    }
}

impl Stream {
    async fn read(&mut self, relay: &Relay, next_limit: usize) -> Result<usize> {
        let space = self.scan.part.space;
        let scanned = relay.scan(&self.scan).await?;
        let count = scanned.rows.len();
        for (sort, item) in scanned.rows {
            if space == Space::Request {
                self.leads
                    .extend(relay.row::<RequestRecord>(Some(item))?.value.map(|request| (request.id, Some(request))));
            } else {
                self.leads.extend(request_in(space, &sort).map(|id| (id, None)));
            }
        }
        self.reached = scanned.stopped_at.as_deref().and_then(|sort| request_in(space, sort));
        self.done = self.reached.is_none();
        if let (Some(reached), Some(sort)) = (self.reached, scanned.stopped_at) {
            // One row is enough to lead to a request, so the rest of its rows are passed over. A scan by tag may have
            // stopped on a row without the tag, just before one with it.
            self.leads.extend(self.scan.tag.map(|_| (reached, None)));
            let start = &sort[..usize::from(space == Space::Ready)];
            if self.scan.descending {
                self.scan.to = Some([start, &reached.to_bytes()].concat());
            } else {
                self.scan.from = [start, &reached.next().to_bytes()].concat();
            }
            self.scan.limit = next_limit;
            // A scan by tag may have read many rows to return few.
            return Ok(count.max(next_limit / 2));
        }
        Ok(count)
    }
}
